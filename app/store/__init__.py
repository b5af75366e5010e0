"""Everything that is kept in the database, and the rules that keep it safe."""
