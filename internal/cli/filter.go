package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairshard/fairshard/admin"
)

// filter is the flags that choose jobs.
type filter struct {
	admin.Filter
	// narrowed is set by any of them.
	narrowed bool
}

// on gives a verb the filter's flags. Those that are empty or zero are refused: they would match every job, and
// are most often a shell variable that was not set.
func (f *filter) on(cmd *cobra.Command) *cobra.Command {
	flag := func(name, usage string, set func(string) error) {
		cmd.Flags().Func(name, usage, func(text string) error {
			if f.narrowed = true; text == "" {
				return errors.New("it is empty; leave the flag out to match any")
			}
			return set(text)
		})
	}
	text := func(name, usage string, to *string) {
		flag(name, usage, func(text string) error {
			*to = text
			return nil
		})
	}
	age := func(name, usage string, to *time.Duration) {
		flag(name, usage, func(text string) (err error) {
			if *to, err = parseSpan(text); err == nil && *to == 0 {
				return errors.New("it is zero; leave the flag out to match any")
			}
			return err
		})
	}
	flag("state", "only jobs in this `state`: waiting, blocked (behind a key), scheduled, running or dead", func(text string) (err error) {
		f.State, err = admin.ParseState(text)
		return err
	})
	tenantFlag(cmd.Flags(), &f.Tenant, "only jobs of the tenant of this `name`; \"\" is for tenantless jobs")
	text("kind", "only jobs of this `kind`", &f.Kind)
	text("key", "only jobs with this ordering `key`", &f.Key)
	text("error", "only jobs whose last error has this `text`, in any case", &f.Error)
	text("error-group", "only jobs whose error has this `pattern`, as 'jobs errors' prints it", &f.ErrorGroup)
	age("older-than", "only jobs enqueued, or dead, for longer than this `duration`", &f.OlderThan)
	age("newer-than", "only jobs enqueued, or dead, for less than this `duration`", &f.NewerThan)
	return cmd
}
