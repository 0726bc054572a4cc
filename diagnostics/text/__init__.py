"""Numbers, sentences and tables as text, for any device."""
