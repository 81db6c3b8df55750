"""Each job queue behind one interface, so that a row measures them all with the same code."""
