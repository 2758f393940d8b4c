"""One evaluation of one or more models, and its JSON, HTML and pictures."""
