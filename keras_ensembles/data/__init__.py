"""Files and arrays to examples, through a schema."""
