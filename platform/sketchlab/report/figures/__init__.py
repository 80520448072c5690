"""The papers' figures, drawn from a study."""
