package cli

import (
	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/vip/agent"
)

// nodeCommands need a Linux kernel. The others also build for an administrator's own machine.
func nodeCommands() []*cobra.Command { return []*cobra.Command{agent.NewCommand()} }
