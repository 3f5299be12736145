"""Works out what a batch of facts can have changed, so that little is solved again. It can be switched off."""
