{@complete}

{@claim}
