package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/etcd"
)

// endpoint says how to reach etcd. Each part comes from etcdctl's flag, or its variable, or else from the installer.
type endpoint struct {
	etcd.Credentials
	given string
	// The rest is set by complete. installer is zero if the machine has the files of none.
	urls      []string
	installer etcd.Installer
}

func (e *endpoint) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&e.given, "endpoints", "",
		"Client `URLs` of etcd, with commas between. The default is ETCDCTL_ENDPOINTS, or "+etcd.DefaultEndpoint+".")
	flags.StringVar(&e.CAFile, "cacert", "",
		"The `file` of etcd's authority. The default is ETCDCTL_CACERT, or the installer's.")
	flags.StringVar(&e.CertFile, "cert", "",
		"The `file` of a client certificate. The default is ETCDCTL_CERT, or the installer's.")
	flags.StringVar(&e.KeyFile, "key", "", "The `file` of its key. The default is ETCDCTL_KEY, or the installer's.")
}

// complete fills in what the flags have left out.
func (e *endpoint) complete() error {
	for variable, value := range map[string]*string{
		"ETCDCTL_ENDPOINTS": &e.given, "ETCDCTL_CACERT": &e.CAFile,
		"ETCDCTL_CERT": &e.CertFile, "ETCDCTL_KEY": &e.KeyFile,
	} {
		*value = cmp.Or(strings.TrimSpace(*value), strings.TrimSpace(os.Getenv(variable)))
	}
	if (e.CertFile == "") != (e.KeyFile == "") {
		return errors.New("--cert and --key, or ETCDCTL_CERT and ETCDCTL_KEY, must be given together")
	}
	var missing error
	e.installer, missing = etcd.FindInstaller()
	e.CAFile = cmp.Or(e.CAFile, e.installer.CAFile)
	if e.CertFile == "" {
		e.CertFile, e.KeyFile = e.installer.CertFile, e.installer.KeyFile
	}
	if e.given == "" && e.CertFile == "" {
		return fmt.Errorf("%w; run this as root on a member, or give --endpoints, --cacert, --cert and --key", missing)
	}
	return e.parseURLs()
}

func (e *endpoint) parseURLs() error {
	scheme := "https://"
	if e.Credentials == (etcd.Credentials{}) {
		scheme = "http://"
	}
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }
	for _, given := range strings.FieldsFunc(cmp.Or(e.given, etcd.DefaultEndpoint), isSeparator) {
		address := given
		if !strings.Contains(given, "://") { // etcdctl takes these too.
			address = scheme + given
		}
		parsed, err := url.Parse(address)
		if err != nil || parsed.Port() == "" || parsed.Hostname() == "" ||
			parsed.Scheme != "http" && parsed.Scheme != "https" {
			return fmt.Errorf("--endpoints %q must be a URL with a port, such as %s", given, etcd.DefaultEndpoint)
		}
		e.urls = append(e.urls, parsed.Scheme+"://"+parsed.Host)
	}
	if len(e.urls) == 0 {
		return fmt.Errorf("--endpoints %q has no URL", e.given)
	}
	return nil
}
