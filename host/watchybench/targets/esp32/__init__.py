"""Physical boards: an ESP-IDF project, its build, and flashing that never loses the owner's firmware."""
