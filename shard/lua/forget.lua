-- forget deletes what the shard remembers of a producer that will send no more. Safe to repeat. O(1).
--#include base
call('DEL', home .. 'sent:' .. next_text())
return { now }
