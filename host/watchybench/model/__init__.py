"""Models as arrays, with no trace of the library that trained them."""
