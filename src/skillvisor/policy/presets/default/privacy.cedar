// Nobody may read traces until a policy of the owner's permits it, such as:
// permit (principal == Person::"dana", action == Action::"readTraces", resource);
