"""A module for each kind of model that has a lesson. Each registers a `LessonFit` subclass."""
