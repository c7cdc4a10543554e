// Empty: GCC reads this where precompiled.h.gch is missing, or does not suit the flags.
