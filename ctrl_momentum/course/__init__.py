"""The course: the lessons as Markdown, the notebooks that are made from them, and their self-checks."""
