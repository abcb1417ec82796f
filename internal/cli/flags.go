package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// parseSpan reads a length of time that is not negative: as Go writes one, or in days.
func parseSpan(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if number, found := strings.CutSuffix(text, "d"); found {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || d < 0 {
		return 0, errors.New("use a length of time such as 90s, 1h30m or 7d")
	}
	return d, nil
}

func spanFlag(flags *pflag.FlagSet, to *time.Duration, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*to, err = parseSpan(text)
		return err
	})
}

func timeFlag(flags *pflag.FlagSet, to *time.Time, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		if *to, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("use a time with its zone, such as 2030-01-31T09:00:00Z")
		}
		return nil
	})
}

// tenantFlag leaves *to nil if the flag is absent, since "" is the tenant of tenantless jobs.
func tenantFlag(flags *pflag.FlagSet, to **string, usage string) {
	flags.FuncP("tenant", "t", usage, func(name string) error {
		*to = &name
		return nil
	})
}

// input opens a file, or standard input for "-".
func (a *app) input(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	a.closing(file)
	return file, nil
}
