"""`-o html`: one page that holds the whole report."""
