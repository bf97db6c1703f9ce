/* The ops of the Cholesky family, each written once as a recipe: a sequence of steps on matrix
 * views. Every device implements the steps, and runs the recipe on each matrix of a batch.
 *
 * The includer defines RECIPE(op, its recipe_needs), STEPS for a function that recipes share, and
 * the steps below. `ctx` knows which matrix of the batch is being worked on, so tensors are passed
 * whole.
 *
 *   borrow(ctx, tensor, n_rows, n_columns, part)    a view of an input, not to be written
 *   room_for(ctx, result, n_rows, n_columns, part)  memory for a result; with NULL, a temporary
 *   read_in(ctx, m, tensor)                 copies an input into m
 *   write_out(ctx, result, m)               copies m to a result, with 0 in the other triangle
 *   write_state(ctx, state, m)              the same for a 1×1 temporary, without rounding it
 *   fill(ctx, m, value), fill_if_failed(ctx, m, value)
 *   assign(ctx, to, factor, from)           to = factor·from
 *   add_product(ctx, C, alpha, A, B, beta)  C = alpha·A·B + beta·C, with A and B whole
 *   solve(ctx, T, X)            X = T⁻¹·X. If X is a triangle, only that part is computed; if it
 *                               is T's part too, the rest of X must be 0.
 *   factor(ctx, A)              the Cholesky factor of a lower view, in place. It may overwrite the
 *                               rest of the square.
 *   factor_backward(ctx, L, D)  D goes in as the lower gradient of L, and comes out whole, as
 *                               the symmetric gradient of A
 *   fail_on_diagonal(ctx, T, value)         fails the matrix if its diagonal holds that value
 *   has_failed(ctx), add_jitter(ctx, A, added, factor)
 *   can_grow(ctx, added)        whether the matrix has failed, and more jitter would change it
 *
 * Each matrix has a failure code, as in LAPACK: 0, or the order of the first minor at fault. */
#ifndef SHARED_CHOLESKY_RECIPES_H
#define SHARED_CHOLESKY_RECIPES_H

#define NAMED_PART (frame.upper ? UPPER : LOWER)
#define BORROW_TRIANGLE(tensor) borrow(ctx, tensor, frame.n, frame.n, NAMED_PART)
#define ROOM_FOR_TRIANGLE(result) room_for(ctx, result, frame.n, frame.n, NAMED_PART)
#define BORROW_SIDES(tensor) borrow(ctx, tensor, frame.n, frame.k, WHOLE)
#define ROOM_FOR_SIDES(result) room_for(ctx, result, frame.n, frame.k, WHOLE)

#define FAULT(text) "matrix %" PRId64 " of " text " at row %" PRId64
#define INDEFINITE FAULT("A is not positive definite: its pivot is not a positive number")
#define SINGULAR(name) FAULT(#name " is singular: its diagonal is 0")

RECIPE(cholesky, {.message = INDEFINITE, .n_squares = 1}) {
    matrix L = ROOM_FOR_TRIANGLE(frame.L);
    read_in(ctx, L, frame.A);
    factor(ctx, as_lower(L));
    write_out(ctx, frame.L, L);
}

RECIPE(try_cholesky,
       {.n_squares = 1, .info = frame.info, .may_retry = frame.tries > 0 && frame.jitter > 0}) {
    matrix L = ROOM_FOR_TRIANGLE(frame.L), added = room_for(ctx, (elem *)0, 1, 1, WHOLE);
    fill(ctx, added, 0);
    read_in(ctx, L, frame.A);
    factor(ctx, as_lower(L));
    double factor_of_mean = frame.jitter;
    for (int64_t k = 0;
         k < frame.tries && frame.jitter > 0 && (k ? can_grow(ctx, added) : has_failed(ctx));
         k++, factor_of_mean *= 10) {
        read_in(ctx, L, frame.A);
        add_jitter(ctx, L, added, factor_of_mean);
        factor(ctx, as_lower(L));
    }
    fill_if_failed(ctx, L, NAN);
    write_out(ctx, frame.L, L);
    write_state(ctx, frame.added, added);
}

/* A matrix fails if its factor's diagonal has that value. */
STEPS(factor_gradient, cholesky_backward_frame, double bad_diagonal) {
    matrix L = BORROW_TRIANGLE(frame.L), D = ROOM_FOR_TRIANGLE(frame.dA);
    fail_on_diagonal(ctx, L, bad_diagonal);
    read_in(ctx, D, frame.dL);
    factor_backward(ctx, as_lower(L), as_lower(D));
    if (frame.symmetric) {
        D = only(WHOLE, D);
    } else {
        assign(ctx, D, 2, D);
        assign(ctx, diagonal_of(D), 0.5, diagonal_of(D));
    }
    fill_if_failed(ctx, D, 0);
    write_out(ctx, frame.dA, D);
}

RECIPE(cholesky_backward, {.message = SINGULAR(L), .n_squares = 2}) {
    factor_gradient(ctx, frame, 0);
}

RECIPE(try_cholesky_backward, {.n_squares = 2}) {
    factor_gradient(ctx, frame, NAN);
}

RECIPE(triangular_solve,
       {.message = SINGULAR(T), .n_squares = 1, .k = frame.k, .n_sides = 1, .has_stripes = true}) {
    matrix T = BORROW_TRIANGLE(frame.T), X = ROOM_FOR_SIDES(frame.X);
    fail_on_diagonal(ctx, T, 0);
    read_in(ctx, X, frame.B);
    solve(ctx, transposed_if(frame.transpose, T), X);
    write_out(ctx, frame.X, X);
}

/* dB = T⁻ᵀ·dX and dT = -dB·Xᵀ. */
RECIPE(triangular_solve_backward,
       {.message = SINGULAR(T), .n_squares = 2, .k = frame.k, .n_sides = 2}) {
    matrix T = BORROW_TRIANGLE(frame.T), X = BORROW_SIDES(frame.X);
    matrix dT = ROOM_FOR_TRIANGLE(frame.dT), dB = ROOM_FOR_SIDES(frame.dB);
    fail_on_diagonal(ctx, T, 0);
    read_in(ctx, dB, frame.dX);
    solve(ctx, transposed_if(!frame.transpose, T), dB);
    add_product(ctx, transposed_if(frame.transpose, dT), -1, dB, transposed(X), 0);
    write_out(ctx, frame.dT, dT);
    write_out(ctx, frame.dB, dB);
}

RECIPE(cholesky_solve,
       {.message = SINGULAR(L), .n_squares = 1, .k = frame.k, .n_sides = 1, .has_stripes = true}) {
    matrix L = as_lower(BORROW_TRIANGLE(frame.L)), X = ROOM_FOR_SIDES(frame.X);
    fail_on_diagonal(ctx, L, 0);
    read_in(ctx, X, frame.B);
    solve(ctx, L, X);
    solve(ctx, transposed(L), X);
    write_out(ctx, frame.X, X);
}

/* That of two triangular solves: L·halfway = B, and Lᵀ·X = halfway. */
RECIPE(cholesky_solve_backward,
       {.message = SINGULAR(L), .n_squares = 2, .k = frame.k, .n_sides = 2, .n_spare_sides = 1}) {
    matrix L = as_lower(BORROW_TRIANGLE(frame.L)), X = BORROW_SIDES(frame.X);
    matrix dL = ROOM_FOR_TRIANGLE(frame.dL), dB = ROOM_FOR_SIDES(frame.dB),
           halfway = ROOM_FOR_SIDES((elem *)0);
    fail_on_diagonal(ctx, L, 0);
    read_in(ctx, halfway, frame.B);
    solve(ctx, L, halfway);
    read_in(ctx, dB, frame.dX);
    solve(ctx, L, dB);
    add_product(ctx, as_lower(dL), -1, X, transposed(dB), 0);
    solve(ctx, transposed(L), dB);
    add_product(ctx, as_lower(dL), -1, dB, transposed(halfway), 1);
    write_out(ctx, frame.dL, dL);
    write_out(ctx, frame.dB, dB);
}

RECIPE(triangular_inverse, {.message = SINGULAR(T), .n_squares = 2}) {
    matrix T = transposed_if(frame.transpose, BORROW_TRIANGLE(frame.T)),
           Y = room_for(ctx, frame.Y, frame.n, frame.n, T.part);
    fail_on_diagonal(ctx, T, 0);
    fill(ctx, only(WHOLE, Y), 0);
    fill(ctx, diagonal_of(Y), 1);
    solve(ctx, T, Y);
    write_out(ctx, frame.Y, Y);
}

/* dT = -T⁻ᵀ·dY·T⁻ᵀ, whose triangle depends on that of dY alone. */
RECIPE(triangular_inverse_backward, {.message = SINGULAR(T), .n_squares = 3}) {
    matrix T = BORROW_TRIANGLE(frame.T), dT = ROOM_FOR_TRIANGLE(frame.dT);
    matrix dY = borrow(ctx, frame.dY, frame.n, frame.n, transposed_if(frame.transpose, T).part);
    fail_on_diagonal(ctx, T, 0);
    assign(ctx, dT, -1, transposed_if(frame.transpose, dY));
    solve(ctx, transposed(T), dT);
    solve(ctx, T, transposed(dT));
    write_out(ctx, frame.dT, dT);
}

/* Y = L⁻ᵀ·L⁻¹. One triangle is computed, and mirrored. */
RECIPE(cholesky_inverse, {.message = SINGULAR(L), .n_squares = 2, .n_spare_squares = 1}) {
    matrix L = as_lower(BORROW_TRIANGLE(frame.L)),
           Y = room_for(ctx, frame.Y, frame.n, frame.n, WHOLE),
           triangle = room_for(ctx, (elem *)0, frame.n, frame.n, LOWER);
    fail_on_diagonal(ctx, L, 0);
    fill(ctx, only(WHOLE, triangle), 0);
    fill(ctx, diagonal_of(triangle), 1);
    solve(ctx, L, triangle);
    solve(ctx, transposed(L), triangle);
    assign(ctx, only(UPPER, Y), 1, transposed(triangle));
    assign(ctx, only(LOWER, Y), 1, triangle);
    write_out(ctx, frame.Y, Y);
}

/* dL = -Y·(dY + dYᵀ)·L⁻ᵀ, whose triangle depends on that of the product alone. */
RECIPE(cholesky_inverse_backward, {.message = SINGULAR(L), .n_squares = 4}) {
    matrix L = as_lower(BORROW_TRIANGLE(frame.L)), dL = ROOM_FOR_TRIANGLE(frame.dL);
    matrix Y = borrow(ctx, frame.Y, frame.n, frame.n, WHOLE),
           dY = borrow(ctx, frame.dY, frame.n, frame.n, WHOLE);
    fail_on_diagonal(ctx, L, 0);
    add_product(ctx, as_lower(dL), -1, Y, dY, 0);
    add_product(ctx, as_lower(dL), -1, Y, transposed(dY), 1);
    solve(ctx, L, transposed(as_lower(dL)));
    write_out(ctx, frame.dL, dL);
}

/* With S the gradient of the matrix that M factors, dL = 2·S·L and dV = ±2·S·V. The forward is no
 * recipe: see cholesky_update.h. */
RECIPE(cholesky_update_backward,
       {.message = SINGULAR(M), .n_squares = 2, .k = frame.k, .n_sides = 2, .n_spare_squares = 2}) {
    matrix M = BORROW_TRIANGLE(frame.M), V = BORROW_SIDES(frame.V);
    matrix S = ROOM_FOR_TRIANGLE((elem *)0), L = ROOM_FOR_TRIANGLE((elem *)0);
    matrix dL = ROOM_FOR_TRIANGLE(frame.dL), dV = ROOM_FOR_SIDES(frame.dV);
    fail_on_diagonal(ctx, M, 0);
    read_in(ctx, S, frame.dM);
    factor_backward(ctx, as_lower(M), as_lower(S));
    read_in(ctx, L, frame.L);
    if (frame.n > 1)
        fill(ctx, outside_of(L), 0);
    add_product(ctx, as_lower(dL), 2, only(WHOLE, S), only(WHOLE, as_lower(L)), 0);
    add_product(ctx, dV, frame.downdate ? -2 : 2, only(WHOLE, S), V, 0);
    write_out(ctx, frame.dL, dL);
    write_out(ctx, frame.dV, dV);
}

#endif
