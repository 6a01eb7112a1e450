"""Render results as images, figures, tables and HTML pages."""
