"""The local demo page, built on Gradio."""
