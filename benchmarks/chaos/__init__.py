"""A bank that runs while its processes and database are attacked, and a checker that proves it lost nothing."""
