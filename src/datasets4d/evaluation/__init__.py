"""What an evaluation on geo4d needs beside the rows: the standard camera paths, and the layered report."""
