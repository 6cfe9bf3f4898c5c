"""The annotator that checks a sentence claim by claim."""
