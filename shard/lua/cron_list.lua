-- cron_list reads a page of schedules, in order of ID. It writes nothing. O(page + log schedules).
-- Arguments: the two ends of the range, as ZRANGEBYLEX takes them.
-- Replies the time, then the schedules.
--#include cron
local from, to = next_text(), next_text()

return append_schedules({ now }, call('ZRANGEBYLEX', cron.names, from, to, 'LIMIT', '0', '256'))
