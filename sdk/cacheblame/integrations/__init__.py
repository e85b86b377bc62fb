"""One module for each library whose model calls the hook can see."""
