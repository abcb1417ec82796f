package cli

import "github.com/spf13/cobra"

func (a *app) benchVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "bench", Short: "Put a made-up load on a queue"}
	cmd.AddCommand(a.produceVerb(), a.consumeVerb())
	return cmd
}
