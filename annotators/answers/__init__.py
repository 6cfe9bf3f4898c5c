"""Models that judge an answer as a whole: whether it declines, and whether the passages hold one."""
