function exports = list(varargin)
    % LIST The exports, totals and queues in a space.
    %   gpuferry.list prints them as a table, oldest first.
    %
    %   EXPORTS = gpuferry.list returns a struct array instead, with these fields:
    %     key          the name, or else the ticket
    %     ticket
    %     name         empty if it has none
    %     type         such as 'single', 'complex double', 'tree' or 'queue'
    %     size         for a tree, [LEAVES 1], and for a queue [DEPTH 1]
    %     bytes        for a total, those of all its processes' partial results
    %     place        where the bytes lie: 'host', or a GPU's UUID
    %     ageSeconds
    %     lifetime     'process', 'space' or 'kept'
    %     exporter     the program's name
    %     exporterPid
    %     operation    a total's, such as 'sum', or 'branches' if each has its own; else empty
    %     count        a total's additions since it was last collected
    %     depth        how many values a queue holds
    %     capacity     a queue's, which may be Inf; else 0
    %     closed       true for a queue that is
    %
    %   ... = gpuferry.list(PREFIX) takes only those whose name starts with PREFIX.
    %
    %   ... = gpuferry.list(..., 'Space', NAME) uses another space.
    %
    %   Example:
    %     gpuferry.list
    %     exports = gpuferry.list;
    %     fprintf('%d exports hold %d bytes\n', numel(exports), sum([exports.bytes]));
    %
    %   See also gpuferry.describe, gpuferry.clear, gpuferry.release, gpuferry.devices.

    found = gpuferry.internal.decodeListing(gpuferry.internal.call('list', varargin{:}));
    if nargout > 0
        exports = found;
    else
        gpuferry.internal.printList(found);
    end
end
