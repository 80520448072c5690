"""Settings, presets, plug-ins and the study file: text goes in, and checked values come out."""
