// Package jobfile reads and writes jobs and policies as JSON Lines, for files, exports and the HTTP API.
//
// A job is an object such as {"tenant":"acme","payload":{"to":1}}. Its fields are those of [fairshard.Job], all
// optional, and null is the same as none:
//
//	tenant, kind, id, key, batch             strings
//	payload                                  a string gives its text; any other value gives its bytes as written
//	headers                                  an object of strings
//	priority                                 "high", "normal" or "low"; or 1, 0 or -1
//	delay, timeout, dedupe_for, keep_result  a duration such as "1h30m", or a number of seconds
//	run_at, deadline                         an RFC 3339 time
//	max_attempts                             a whole number
//	info                                     what an export says of the job; ignored
//
// JSON has only UTF-8, so each field of the first three rows has a twin that takes any bytes in standard base64, such
// as payload_base64. In headers_base64, names are encoded too. An export uses a twin only where it has to, and always
// reads back to the same bytes.
//
// A field that is unknown, or given twice, is an error. Lines may end in CRLF, blank ones are skipped, and a
// byte-order mark says that the file is UTF-8 or UTF-16.
package jobfile
