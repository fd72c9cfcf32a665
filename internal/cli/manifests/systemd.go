package manifests

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// stopMargin lets the command say that its time is up before systemd kills it.
const stopMargin = 15 * time.Second

// plainPath has no character that means anything to systemd.
var plainPath = regexp.MustCompile(`^(/[a-zA-Z0-9_.+-]+)+$`)

func systemdCommand() *cobra.Command {
	var program string
	var timeout time.Duration
	render := func(*cobra.Command) ([]byte, error) { return rebootUnit(strings.TrimSpace(program), timeout) }
	command := printCommand("systemd", "Print a unit for the members, which makes a reboot wait for its turn", render)
	command.Example = "  planeguard manifests systemd >/etc/systemd/system/" + protocol.RebootUnitName
	command.Flags().StringVar(&program, "program", "/usr/local/bin/planeguard",
		"The `path` of planeguard on the members.")
	command.Flags().DurationVar(&timeout, "timeout", protocol.MaxRebootWait,
		"How long a reboot waits for its turn, before it goes ahead without one.")
	return command
}

func rebootUnit(program string, timeout time.Duration) ([]byte, error) {
	if !plainPath.MatchString(program) {
		return nil, fmt.Errorf("--program %q must be an absolute path of letters, digits and the signs _.+-", program)
	} else if timeout < time.Second || timeout > protocol.MaxRebootWait {
		return nil, fmt.Errorf("--timeout %s must lie between 1s and %s, since systemd forces a reboot after 30m",
			timeout, protocol.MaxRebootWait)
	}
	var unit bytes.Buffer
	err := template.Must(template.ParseFS(bindata.FS, "install/"+protocol.RebootUnitName)).Execute(&unit, struct {
		Program     string
		Timeout     time.Duration
		StopSeconds int
	}{program, timeout, int((timeout + stopMargin).Seconds())})
	return unit.Bytes(), err
}
