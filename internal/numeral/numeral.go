// Package numeral writes counts for people, the same in a terminal and on a page.
package numeral

import (
	"strconv"
	"strings"
)

// Count writes n with commas between its thousands.
func Count[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Counted writes a [Count] of things, such as "1 job" or "1,200 jobs".
func Counted[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	if stem, found := strings.CutSuffix(thing, "y"); found {
		thing = stem + "ie"
	}
	return Count(n) + " " + thing + "s"
}
