package numeral

import "testing"

func TestCountsReadWell(t *testing.T) {
	for _, c := range [][2]string{
		{Count(1234567), "1,234,567"}, {Count(-123), "-123"}, {Count(-123456), "-123,456"},
		{Counted(1, "job"), "1 job"}, {Counted(1200, "policy"), "1,200 policies"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
