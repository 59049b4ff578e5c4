"""`score`: the run over one model's outputs, whatever their scorer."""
