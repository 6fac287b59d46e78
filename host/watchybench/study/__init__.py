"""The paper's sweep. `sweep` fills a results.csv, and `report` and `compare` need nothing but that file."""
