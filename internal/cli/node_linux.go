package cli

import (
	"github.com/spf13/cobra"

	memberagent "github.com/planeguard/planeguard/internal/member/agent"
	"github.com/planeguard/planeguard/internal/member/reboot"
	vipagent "github.com/planeguard/planeguard/internal/vip/agent"
)

// nodeCommands need a Linux kernel. The others also build for an administrator's own machine.
func nodeCommands() []*cobra.Command {
	return []*cobra.Command{vipagent.NewCommand(), memberagent.NewCommand(), reboot.NewCommand()}
}
