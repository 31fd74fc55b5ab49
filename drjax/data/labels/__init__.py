"""Tables, and the columns, grades and names in them."""
