/* The Cholesky family as recipes, which every device follows for each matrix of a batch.
 *
 * The includer defines RECIPE(op, frame, needs...), STEPS for a part of one, and these steps on a
 * workbench `w`. Tensors are given whole: the workbench knows which matrix it is on.
 *
 *   borrow(w, tensor, n_rows, n_columns, part)    an input, not to be written
 *   room_for(w, result, n_rows, n_columns, part)  room for a result or, with NULL, for a temporary
 *   read_in(w, m, tensor), write_out(w, result, m)   the latter makes the other triangle 0
 *   fill(w, m, value), fill_if_failed(w, m, value), assign(w, to, factor, from)
 *   add_product(w, C, alpha, A, B, beta)          C = alpha·A·B + beta·C, with A and B whole
 *   solve(w, T, X)              X = T⁻¹·X. A triangular X asks for that part of the result alone;
 *                               if it is T's part too, the rest of X must be 0.
 *   factor(w, A)                Cholesky of a lower view, in place
 *   unfactor(w, L, D)           D goes in as the lower gradient of L, and comes out whole, as the
 *                               symmetric gradient of A
 *   fail_on_diagonal(w, T, value), has_failed(w), add_jitter(w, A, added, factor)
 *
 * A failure is the order of the first minor that is at fault, kept for each matrix. */
#ifndef KERNELS_CHOLESKY_H
#define KERNELS_CHOLESKY_H

#define NAMED_PART (f.upper ? UPPER : LOWER)
#define BORROW_TRIANGLE(tensor) borrow(w, tensor, f.n, f.n, NAMED_PART)
#define ROOM_FOR_TRIANGLE(result) room_for(w, result, f.n, f.n, NAMED_PART)
#define BORROW_SIDES(tensor) borrow(w, tensor, f.n, f.k, WHOLE)
#define ROOM_FOR_SIDES(result) room_for(w, result, f.n, f.k, WHOLE)

#define FAULT(text) "matrix %" PRId64 " of " text " at row %" PRId64
#define INDEFINITE FAULT("A is not positive definite: its pivot is not a positive number")
#define SINGULAR(name) FAULT(#name " is singular: its diagonal is 0")

RECIPE(cholesky, cholesky_frame, INDEFINITE, 1) {
    matrix L = ROOM_FOR_TRIANGLE(f.L);
    read_in(w, L, f.A);
    factor(w, as_lower(L));
    write_out(w, f.L, L);
}

RECIPE(try_cholesky, try_cholesky_frame, NULL, 1, 0, 0, 0, f.info) {
    matrix L = ROOM_FOR_TRIANGLE(f.L), added = room_for(w, f.added, 1, 1, WHOLE);
    fill(w, added, 0);
    read_in(w, L, f.A);
    factor(w, as_lower(L));
    double power = 1;
    for (int64_t k = 0; k < f.tries && power < INFINITY && has_failed(w); k++, power *= 10) {
        read_in(w, L, f.A);
        add_jitter(w, L, added, f.jitter * power);
        factor(w, as_lower(L));
    }
    fill_if_failed(w, L, NAN);
    write_out(w, f.L, L);
    write_out(w, f.added, added);
}

/* A matrix fails if its factor's diagonal has that value. */
STEPS(factor_gradient, cholesky_backward_frame, double bad_diagonal) {
    matrix L = BORROW_TRIANGLE(f.L), D = ROOM_FOR_TRIANGLE(f.dA);
    fail_on_diagonal(w, L, bad_diagonal);
    read_in(w, D, f.dL);
    unfactor(w, as_lower(L), as_lower(D));
    if (f.symmetric) {
        D = only(WHOLE, D);
    } else {
        assign(w, D, 2, D);
        assign(w, diagonal_of(D), 0.5, diagonal_of(D));
    }
    fill_if_failed(w, D, 0);
    write_out(w, f.dA, D);
}

RECIPE(cholesky_backward, cholesky_backward_frame, SINGULAR(L), 2) {
    factor_gradient(w, f, 0);
}

RECIPE(try_cholesky_backward, cholesky_backward_frame, NULL, 2) {
    factor_gradient(w, f, NAN);
}

RECIPE(triangular_solve, triangular_solve_frame, SINGULAR(T), 1, f.k, 1) {
    matrix T = BORROW_TRIANGLE(f.T), X = ROOM_FOR_SIDES(f.X);
    fail_on_diagonal(w, T, 0);
    read_in(w, X, f.B);
    solve(w, transposed_if(f.transpose, T), X);
    write_out(w, f.X, X);
}

/* dB = T⁻ᵀ·dX and dT = -dB·Xᵀ. */
RECIPE(triangular_solve_backward, triangular_solve_backward_frame, SINGULAR(T), 2, f.k, 2) {
    matrix T = BORROW_TRIANGLE(f.T), X = BORROW_SIDES(f.X);
    matrix dT = ROOM_FOR_TRIANGLE(f.dT), dB = ROOM_FOR_SIDES(f.dB);
    fail_on_diagonal(w, T, 0);
    read_in(w, dB, f.dX);
    solve(w, transposed_if(!f.transpose, T), dB);
    add_product(w, transposed_if(f.transpose, dT), -1, dB, transposed(X), 0);
    write_out(w, f.dT, dT);
    write_out(w, f.dB, dB);
}

RECIPE(cholesky_solve, cholesky_solve_frame, SINGULAR(L), 1, f.k, 1) {
    matrix L = as_lower(BORROW_TRIANGLE(f.L)), X = ROOM_FOR_SIDES(f.X);
    fail_on_diagonal(w, L, 0);
    read_in(w, X, f.B);
    solve(w, L, X);
    solve(w, transposed(L), X);
    write_out(w, f.X, X);
}

/* That of two triangular solves: L·halfway = B, and Lᵀ·X = halfway. */
RECIPE(cholesky_solve_backward, cholesky_solve_backward_frame, SINGULAR(L), 2, f.k, 2, 1) {
    matrix L = as_lower(BORROW_TRIANGLE(f.L)), X = BORROW_SIDES(f.X);
    matrix dL = ROOM_FOR_TRIANGLE(f.dL), dB = ROOM_FOR_SIDES(f.dB),
           halfway = ROOM_FOR_SIDES((elem *)0);
    fail_on_diagonal(w, L, 0);
    read_in(w, halfway, f.B);
    solve(w, L, halfway);
    read_in(w, dB, f.dX);
    solve(w, L, dB);
    add_product(w, as_lower(dL), -1, X, transposed(dB), 0);
    solve(w, transposed(L), dB);
    add_product(w, as_lower(dL), -1, dB, transposed(halfway), 1);
    write_out(w, f.dL, dL);
    write_out(w, f.dB, dB);
}

RECIPE(triangular_inverse, triangular_inverse_frame, SINGULAR(T), 2) {
    matrix T = transposed_if(f.transpose, BORROW_TRIANGLE(f.T)),
           Y = room_for(w, f.Y, f.n, f.n, T.part);
    fail_on_diagonal(w, T, 0);
    fill(w, only(WHOLE, Y), 0);
    fill(w, diagonal_of(Y), 1);
    solve(w, T, Y);
    write_out(w, f.Y, Y);
}

/* dT = -T⁻ᵀ·dY·T⁻ᵀ, whose triangle depends on that of dY alone. */
RECIPE(triangular_inverse_backward, triangular_inverse_backward_frame, SINGULAR(T), 3) {
    matrix T = BORROW_TRIANGLE(f.T), dT = ROOM_FOR_TRIANGLE(f.dT);
    matrix dY = borrow(w, f.dY, f.n, f.n, transposed_if(f.transpose, T).part);
    fail_on_diagonal(w, T, 0);
    assign(w, dT, -1, transposed_if(f.transpose, dY));
    solve(w, transposed(T), dT);
    solve(w, T, transposed(dT));
    write_out(w, f.dT, dT);
}

#endif
