"""Fast forms of the layers that the papers use. The tests compare each with the plain way to write it."""
