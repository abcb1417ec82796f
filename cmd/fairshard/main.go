// Command fairshard enqueues, runs, inspects and repairs the jobs of fairshard queues. Run it with --help, or see
// docs/command.md.
package main

import (
	"os"
	_ "time/tzdata" // Cron's time zones must work in an image that holds only this program.

	"github.com/fairshard/fairshard/internal/cli"
)

func main() { os.Exit(cli.Main()) }
