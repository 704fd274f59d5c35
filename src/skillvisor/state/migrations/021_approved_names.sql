-- Each analysis reads these to notice imitations, and need not go through the wide rows for them.
CREATE INDEX versions_approved_names ON versions (standing, key, id, name) WHERE standing = 'approved';
