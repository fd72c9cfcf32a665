// Command planeguard is the operator, its installer and its status tool.
package main

import (
	"os"

	"github.com/planeguard/planeguard/internal/cli"
)

func main() {
	os.Exit(cli.Run(os.Args))
}
