"""The scikit-learn classes and their parameters, one a file."""
