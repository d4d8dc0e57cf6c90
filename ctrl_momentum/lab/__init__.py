"""The live lab: one frame function, and one page that draws it. Every number in it comes from the public API."""
