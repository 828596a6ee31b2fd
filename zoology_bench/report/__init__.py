"""Records to tables, figures and the page that has them all."""
