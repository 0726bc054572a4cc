"""Quarto, Typst and style templates."""
