"""What a stream has to tell: emerging groups, surges, fades and incidents."""
