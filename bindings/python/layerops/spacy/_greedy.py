"""The names under which release 0.1.0 pickled an accelerated parser and entity recognizer."""

from spacy.pipeline import DependencyParser, EntityRecognizer

from ._decoding import Parsing, Recognizing
from ._takeover import accelerated_class

AcceleratedParser = accelerated_class(Parsing, DependencyParser)
AcceleratedRecognizer = accelerated_class(Recognizing, EntityRecognizer)
