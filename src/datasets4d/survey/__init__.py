"""Looking over a whole source: what it holds, and what is wrong with it."""
