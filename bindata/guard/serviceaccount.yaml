# Guards make no API request, so this account has no rights and no token.
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: false
