// Linked into the static program. For a host name or a user, glibc would load the plug-ins that the host's
// nsswitch.conf names, and abort on those of an older glibc. It has `files` and `dns` built in, so keep to those.

#include <nss.h>

__attribute__((constructor)) static void use_builtin_lookups(void) {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("services", "files");
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
}
