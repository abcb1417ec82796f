package terminal

import (
	"strings"
	"testing"
	"time"
)

func TestUsersTextStaysText(t *testing.T) {
	for _, c := range []struct{ text, safe, name string }{
		{"acme", "acme", "acme"},
		{"café 東京", "café 東京", "café 東京"},
		{"", "", `""`},
		{" acme", " acme", `" acme"`},
		{"a\x1b[2J\r\nb", `a\x1b[2J\r\nb`, `"a\x1b[2J\r\nb"`},
		{`a\nb`, `a\nb`, `"a\\nb"`},
		{"\u009b1m\u202e\xff\x7f", `\u009b1m\u202e\xff\x7f`, `"\u009b1m\u202e\xff\x7f"`},
	} {
		if safe, name := Safe(c.text), Name(c.text); safe != c.safe || name != c.name {
			t.Errorf("%q is shown as %s and named %s; want %s and %s", c.text, safe, name, c.safe, c.name)
		}
	}
}

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Span(0), "-"},
		{Span(340 * time.Microsecond), "0.3ms"},
		{Span(61 * time.Second), "1m01s"},
		{Span(75 * time.Hour), "3d03h"},
		{Clip("東京東京", 6), "東京…"},
		{Bar(0.001, 4), "█···"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q; want %q", c[0], c[1])
		}
	}
}

func TestTableAlignsWideAndEscapedText(t *testing.T) {
	table := NewTable("tenant", ">jobs")
	table.Add("東京", "5")
	table.Add("a\nb", "1,000")
	const want = "TENANT   JOBS\n東京        5\na\\nb    1,000\n"
	if got := table.String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestJSONWriterEscapesWhatJSONAllowsHoweverItIsSplit(t *testing.T) {
	var out strings.Builder
	w := NewJSONWriter(&out)
	for _, b := range []byte("\"é\u009b\u202e\x7f\U000e0001\"\n") {
		if _, err := w.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	if want := `"é\u009b\u202e\u007f\udb40\udc01"` + "\n"; out.String() != want {
		t.Errorf("got %q; want %q", out.String(), want)
	}
}
