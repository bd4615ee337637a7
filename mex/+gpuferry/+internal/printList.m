function printList(exports)
    % PRINTLIST Print what gpuferry.list returns as a table, with a line that sums it up.

    if isempty(exports)
        fprintf('No exports or totals.\n');
        return
    end
    rows = arrayfun(@rowOf, exports, 'UniformOutput', false);
    cells = [{'Size', 'Type', 'Memory', 'Place', 'Age', 'Lifetime', 'From', 'Total', 'Key'}
             vertcat(rows{:})];
    if all(cellfun('isempty', {exports.operation}))
        cells(:, end - 1) = [];
    end

    % Keys come last and unpadded: tickets are long, and names may have letters of any width.
    widths = max(cellfun('length', cells(:, 1:end - 1)), [], 1);
    layout = ['  ' sprintf('%%-%ds  ', widths) '%s\n'];
    cells = cells';
    fprintf(layout, cells{:});
    fprintf('%s.\n', gpuferry.internal.holdings(exports));
end

function row = rowOf(entry)
    extents = sprintf('%dx', entry.size);
    if strcmp(entry.type, 'tree')
        nouns = {'leaves', 'leaf'};
        extents = sprintf('%d %s ', entry.size(1), nouns{1 + (entry.size(1) == 1)});
    elseif strcmp(entry.type, 'queue')
        extents = sprintf('%d of %d ', entry.depth, entry.capacity);
        if entry.closed
            entry.type = 'closed queue';
        end
    end
    place = entry.place(1:min(end, 12)); % enough of a UUID to tell GPUs apart
    row = {extents(1:end - 1), entry.type, gpuferry.internal.bytesText(entry.bytes), place, ...
           ageText(entry.ageSeconds), entry.lifetime, ...
           sprintf('%s (%d)', entry.exporter, entry.exporterPid), '-', entry.key};
    if ~isempty(entry.operation)
        row{end - 1} = sprintf('%s of %d', entry.operation, entry.count);
        if entry.count == 0 && entry.bytes == 0
            row([1 2 4]) = {'-'};
        end
    end
end

function text = ageText(age)
    units = {'s', 'min', 'h', 'd'};
    lengths = [1 60 3600 86400];
    step = max(1, nnz(age >= lengths));
    text = sprintf('%d %s', floor(age / lengths(step)), units{step});
end
